package fdpass

const receiveFlags, socketFlags = 0, 0

package fdpass

const receiveFlags = 0

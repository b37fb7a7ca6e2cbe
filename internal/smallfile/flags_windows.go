package smallfile

const noFollow = 0

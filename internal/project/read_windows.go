package project

import "io/fs"

const carefully = 0

func owner(fs.FileInfo) int { return -1 }

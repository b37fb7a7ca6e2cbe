package view

func canRead(string) bool { return true }

package fileview

func canRead(string) bool { return true }

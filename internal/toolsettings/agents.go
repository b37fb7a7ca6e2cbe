package toolsettings

func (b bringer) bringAgent() {}

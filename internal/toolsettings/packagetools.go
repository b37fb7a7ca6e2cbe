package toolsettings

func (b bringer) bringPackageTool() {}

package filecall

func decodeLegacy(uint32, *[6]uint64) Call { return Call{} }

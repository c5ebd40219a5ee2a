package supervisor

var forbiddenLegacy map[uint32]string

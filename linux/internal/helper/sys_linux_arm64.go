package helper

const sysSetns, sysSeccomp, sysStatx = 268, 277, 291

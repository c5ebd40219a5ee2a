package helper

const sysSetns, sysSeccomp, sysStatx = 308, 317, 332

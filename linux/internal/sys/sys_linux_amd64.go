package sys

// Renameat2 is the number of that system call.
const Renameat2 = 316

const sysProcessVMReadv, sysSchedSetattr, sysSchedGetattr = 310, 314, 315

package sys

// Renameat2 is the number of that system call.
const Renameat2 = 276

const sysProcessVMReadv, sysSchedSetattr, sysSchedGetattr = 270, 274, 275

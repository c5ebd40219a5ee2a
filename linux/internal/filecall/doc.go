// Package filecall works out what a command's system call on files would act on.
// The broker and the witness both find their targets with it.
//
// [Decode] turns the registers of a call into a [Call]. A [Task] reads its path from
// the command's memory, as a [Name]. A [Finder] then has the kernel walk that path
// from the command's own directory, and returns a [Target]: descriptors to act on,
// and a path to judge. Nothing about a path is kept from one call to the next.
//
// The process that builds the sandbox uses this package before most of the standard library
// has started, which limits what it may import: see the comment of package helper.
package filecall

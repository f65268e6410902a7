//go:build !linux

package proc

import "syscall"

// dieWithParent leaves the child in the parent's group, where at least Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }

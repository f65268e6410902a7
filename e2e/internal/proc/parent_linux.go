package proc

import "syscall"

// dieWithParent also gives the child its own group, so that Ctrl-C reaches the parent alone.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

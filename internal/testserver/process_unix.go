//go:build unix

package testserver

import (
	"os"
	"syscall"
)

// nobody is the user that servers run as when the tests run as root, which
// PostgreSQL and MariaDB refuse.
const nobody = 65534

// isolated gives a child a process group of its own.
func isolated() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

// handOver gives a file to the user that servers run as.
func handOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

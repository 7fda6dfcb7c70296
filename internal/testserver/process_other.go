//go:build !unix

package testserver

import (
	"errors"
	"syscall"
)

func isolated() *syscall.SysProcAttr { return nil }

func handOver(string) error { return errors.New("test servers need a Unix system") }

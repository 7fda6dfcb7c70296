// Command payonce runs a mock payments server for tests in any language, and
// checks whether a real server honours its idempotency keys.
//
//	payonce mock [flags]
//	payonce check [flags] URL
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const usage = `Usage:
  payonce mock [flags]        run a payments server that injects faults and counts charges
  payonce check [flags] URL   check whether a server honours its idempotency keys

Add -help to either for its flags.
`

const (
	exitOK     = 0
	exitFailed = 1
	// exitUnsure is also for bad usage: to a script, that too is "could not tell".
	exitUnsure = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills at once.
	os.Exit(run(ctx, os.Args[1:]))
}

func run(ctx context.Context, args []string) int {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, usage)
		return exitUnsure
	}
	var code int
	var err error
	switch args[0] {
	case "mock":
		code, err = runMock(ctx, args[1:])
	case "check":
		code, err = runCheck(ctx, args[1:])
	case "help", "-h", "-help", "--help":
		if len(args) > 1 && (args[1] == "mock" || args[1] == "check") {
			return run(ctx, []string{args[1], "-help"})
		}
		fmt.Print(usage)
	default:
		fmt.Fprintf(os.Stderr, "payonce: the first argument must be a command\n\n%s", usage)
		return exitUnsure
	}
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "payonce %s: %v\n", args[0], err)
	}
	return code
}

// parseFlags accepts flags before and after the operands, which it returns.
// Asked for help, it prints the flags between intro and outro.
func parseFlags(flags *flag.FlagSet, args []string, intro, outro string) (operands []string, err error) {
	flags.SetOutput(io.Discard)
	for {
		err := flags.Parse(args)
		if errors.Is(err, flag.ErrHelp) {
			fmt.Print(intro, "\nFlags:\n")
			flags.SetOutput(os.Stdout)
			flags.PrintDefaults()
			fmt.Print(outro)
		}
		if err != nil {
			return nil, fmt.Errorf("%w (see -help)", err)
		}
		if flags.NArg() == 0 {
			return operands, nil
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

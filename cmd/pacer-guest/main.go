// Command pacer-guest runs a task inside a guest. It is not for running by hand.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/pacer-vm/pacer/vmimages/guest"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func main() {
	switch {
	case os.Getpid() == 1:
		complain(guest.Init())
		guest.PowerOff()
	case slices.Equal(os.Args[1:], []string{protocol.ServiceArg}):
		complain(guest.Serve())
	default:
		fmt.Fprintln(os.Stderr, "pacer-guest runs inside a guest. Keep it beside pacer, which puts it there.")
		os.Exit(125)
	}
}

func complain(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "pacer-guest:", err) // the host reads the console
	}
}

// Command pacer-guest is the first process of every guest. It is not for
// running by hand.
package main

import (
	"fmt"
	"os"

	"github.com/pacer-vm/pacer/vmimages/guest"
)

func main() {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "pacer-guest runs inside a guest, as its init. Keep it beside pacer, which puts it there.")
		os.Exit(125)
	}
	if err := guest.Init(); err != nil {
		fmt.Fprintln(os.Stderr, "pacer-guest:", err) // the host reads the console
	}
	guest.PowerOff()
}

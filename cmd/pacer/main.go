// Command pacer runs jobs in virtual machines and finishes them on time.
package main

import (
	"os"

	"github.com/pacer-vm/pacer/cmd/pacer/internal/commands"
)

func main() {
	os.Exit(commands.Run(os.Args, os.Stdout, os.Stderr))
}

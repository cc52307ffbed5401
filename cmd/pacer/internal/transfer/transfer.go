// Package transfer uploads a job's inputs and fetches its outputs. A guest chose the
// outputs' names and links, so nothing is written outside their directory, and no local
// file is lost. It knows nothing of flags.
package transfer

import (
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

// maxParallel is how many files are moved at once. Moving a small one is mostly waiting.
const maxParallel = 4

// Mover moves files to and from a cluster, and shows its progress on a console.
type Mover struct {
	Client  *api.Client
	Console *render.Console
}

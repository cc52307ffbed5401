package commands

import (
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// version is also the packages', and packaging/dist reads it from this line.
const version = "0.1.0"

// About is what version prints.
type About struct {
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
	Go      string `json:"go"`
}

func (s *session) versionCommand() *cli.Command {
	return &cli.Command{Name: "version", Usage: "print the version", Action: s.version}
}

func (s *session) version(*cli.Context) error {
	about := About{Version: version, Go: runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				about.Commit = setting.Value
			}
		}
	}
	return s.Answer(about, func() { s.Line("pacer %s (%s) %.12s", about.Version, about.Go, about.Commit) })
}

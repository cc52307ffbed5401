package commands

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestTheExampleSettingsHaveEveryOptionWithASoundValue(t *testing.T) {
	commented := regexp.MustCompile(`(?m)^#(\w)`)
	for _, role := range []string{"server", "agent"} {
		t.Run(role, func(t *testing.T) {
			example := read(t, "../../../../packaging/settings/"+role+".yaml")
			alone(t)
			write(t, "token", "pacer-join", 0o600)
			write(t, "settings.yaml", strings.ReplaceAll(commented.ReplaceAllString(example, "$1"), "/etc/pacer/join-token", "token"), 0o600)

			s := newSession(t.Output(), t.Output())
			app := s.app()
			app.Command(role).Action = func(c *cli.Context) (err error) {
				for _, flag := range c.Command.Flags {
					// The unit can write only to the default data directory.
					if name := flag.Names()[0]; !c.IsSet(name) && name != "data-dir" && name != "json" && name != "help" {
						t.Errorf("the example does not have %s", name)
					}
				}
				if role == "server" {
					_, err = s.serverConfig(c)
				} else {
					_, err = s.agentConfig(c)
				}
				return err
			}
			must(t, app.RunContext(t.Context(), []string{"pacer", role, "--settings", "settings.yaml"}))
		})
	}
}

func TestSystemdDoesNotRestartWhatTheClusterHasRemoved(t *testing.T) {
	for _, role := range []string{"server", "agent"} {
		contains(t, read(t, "../../../../packaging/systemd/pacer-"+role+".service"), fmt.Sprintf("\nRestartPreventExitStatus=%d\n", exitRemoved))
	}
}

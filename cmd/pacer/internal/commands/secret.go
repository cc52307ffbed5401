package commands

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
)

func (s *session) secretCommand() *cli.Command {
	return &cli.Command{Name: "secret", Usage: "keep passwords and keys for jobs, where nobody can read them back", Subcommands: []*cli.Command{
		{
			Name: "set", Usage: "set a secret to what is on stdin, without its last line break", ArgsUsage: "NAME", Action: connected(s.setSecret),
			Description: "A job gets it with --secret NAME. The value is not taken as an argument, which every user here could read.",
		},
		{Name: "list", Usage: "list the names of secrets", Action: list(s, (*api.Client).Secrets, s.Secrets)},
		{Name: "remove", Usage: "remove a secret", ArgsUsage: "NAME", Action: askByName(s, (*api.Client).RemoveSecret,
			func(secret api.Secret) { s.Line("removed %s", secret.Name) },
		)},
	}}
}

func (s *session) setSecret(c *cli.Context, client *api.Client) error {
	value, err := s.readSecret(c)
	if err != nil {
		return fmt.Errorf("reading the secret's value: %w", err)
	}
	v := api.SecretValue{Name: c.Args().First(), Value: strings.TrimSuffix(strings.TrimSuffix(string(value), "\n"), "\r")}
	if err := v.Validate(); err != nil { // JSON would change what is not UTF-8
		return err
	}
	secret, err := remote.Retry(c.Context, func() (api.Secret, error) { return client.SetSecret(c.Context, v.Name, v.Value) })
	if err != nil {
		return err
	}
	return s.Answer(secret, func() { s.Line("set %s", secret.Name) })
}

// readSecret does not show what is typed on a terminal.
func (s *session) readSecret(c *cli.Context) ([]byte, error) {
	stdin, isFile := c.App.Reader.(*os.File)
	if !isFile || !term.IsTerminal(int(stdin.Fd())) {
		return io.ReadAll(io.LimitReader(interruptibleStdin(c), int64(2*api.MaxSecretBytes)))
	}
	before, err := term.MakeRaw(int(stdin.Fd()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(int(stdin.Fd()), before) }()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{stdin, s.Stderr}, "").ReadPassword("Value: ")
	return []byte(line), err
}

package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/google/renameio/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// ClientFile is where WriteClientFile writes.
func (s *Server) ClientFile() string { return filepath.Join(s.config.Dir, "client.yaml") }

// WriteClientFile writes the operator's client file.
func (s *Server) WriteClientFile(ctx context.Context) (api.Config, error) {
	return s.credentials(ctx, s.ClientFile(), state.Token{Role: state.Operator, Subject: "default"})
}

// EnrolHost writes a client file for an agent. If the file is there already, the
// agent stays the same host.
func (s *Server) EnrolHost(ctx context.Context, path string) (api.Config, error) {
	return s.credentials(ctx, path, state.Token{Role: state.Agent, Subject: strings.ToLower(rand.Text()[:8])})
}

// lastClientFile is empty if there is no such file, or it is past use.
func lastClientFile(path string) api.Config {
	config, _ := api.LoadConfig(path)
	return config
}

// credentials brings a client file up to date. It keeps the file's token if that
// is good, and otherwise issues one like token.
func (s *Server) credentials(ctx context.Context, path string, token state.Token) (api.Config, error) {
	config := api.Config{Version: api.ConfigVersion, Addresses: []string{s.Address()}, CA: s.authority.PEM(), Token: lastClientFile(path).Token}
	if old, _ := s.state.View().Token(auth.Hash(config.Token)); old.Role != token.Role {
		config.Token = auth.NewToken()
		token.Hash = auth.Hash(config.Token)
		if err := s.replica.Propose(ctx, state.Command{At: time.Now().UTC(), AddToken: &token}); err != nil {
			return api.Config{}, fmt.Errorf("issuing a token: %w", err)
		}
	}
	text, err := yaml.Marshal(config)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = renameio.WriteFile(path, text, 0o600)
	}
	return config, err
}

package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"
	"go.yaml.in/yaml/v4"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/join"
	"github.com/pacer-vm/pacer/internal/rest"
)

// The files that a server writes for its operator. Each is made once, and from then
// on only its addresses change. To replace one, revoke its token and delete it.
const (
	clientFile = "client.yaml"
	joinFile   = "join-token"
)

// ClientFile is where WriteClientFile writes.
func (s *Server) ClientFile() string { return filepath.Join(s.config.Dir, clientFile) }

// JoinFile is where WriteJoinToken writes.
func (s *Server) JoinFile() string { return filepath.Join(s.config.Dir, joinFile) }

// lastClientFile is empty if there is no such file, or it is past use.
func lastClientFile(path string) api.Config {
	config, _ := api.LoadConfig(path)
	return config
}

// lastJoinToken is like it.
func (s *Server) lastJoinToken() join.Token {
	text, _ := os.ReadFile(s.JoinFile())
	token, _ := join.Parse(string(text))
	return token
}

// issue makes a token with the server's own rights. It waits for a leader.
func (s *Server) issue(ctx context.Context, role api.Role, file string) (string, error) {
	client := s.dial(s.listener.Addr().String())
	defer client.Close()
	token, err := api.Retry(ctx, api.MaxHorizon, func() (api.Token, error) {
		if s.life.Err() != nil {
			return api.Token{}, context.Cause(s.life)
		}
		return rest.Post[api.Token](ctx, client, "/v1/tokens", nil, api.Grant{Role: role, Name: file + " of " + s.self.Address})
	})
	return token.Secret, err
}

// WriteClientFile brings the operator's client file up to date, or makes it.
func (s *Server) WriteClientFile(ctx context.Context) (config api.Config, err error) {
	config = lastClientFile(s.ClientFile())
	if config.CA != s.credential.Authority.PEM() {
		config = api.Config{Version: api.ConfigVersion, CA: s.credential.Authority.PEM()}
		config.Token, err = s.issue(ctx, api.RoleOperator, clientFile)
		if err != nil {
			return config, err
		}
	}
	config.Addresses = s.addresses()
	text, err := yaml.Marshal(config)
	if err != nil {
		return config, err
	}
	return config, s.rewrite(s.ClientFile(), text)
}

// WriteJoinToken brings the token for further servers and hosts up to date, or makes it.
func (s *Server) WriteJoinToken(ctx context.Context) (string, error) {
	token := s.lastJoinToken()
	if !slices.Equal(token.Pin, s.credential.Authority.Pin()) {
		text, err := s.issue(ctx, api.RoleJoin, joinFile)
		if err != nil {
			return "", err
		}
		token, err = join.Parse(text)
		if err != nil {
			return "", err
		}
	}
	token.Addresses = s.addresses()
	return token.String(), s.rewrite(s.JoinFile(), []byte(token.String()+"\n"))
}

// addresses returns every server's, this one's first.
func (s *Server) addresses() []string {
	others := slices.DeleteFunc(members{s}.Addresses(), func(address string) bool { return address == s.self.Address })
	return append([]string{s.self.Address}, others...)
}

// refreshFiles keeps the addresses in both files current, once they are there.
func (s *Server) refreshFiles() (err error) {
	if old := lastClientFile(s.ClientFile()).Addresses; old != nil && !slices.Equal(old, s.addresses()) {
		_, err = s.WriteClientFile(s.life)
	}
	if old := s.lastJoinToken().Addresses; err == nil && old != nil && !slices.Equal(old, s.addresses()) {
		_, err = s.WriteJoinToken(s.life)
	}
	return err
}

// rewrite replaces a secret file, and keeps its owner if it may. Under its systemd unit a server may not even try.
func (s *Server) rewrite(path string, text []byte) error {
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	var old syscall.Stat_t
	statErr := syscall.Stat(path, &old)
	if err := renameio.WriteFile(path, text, 0o600); err != nil || errors.Is(statErr, fs.ErrNotExist) {
		return err
	}
	if err := os.Chown(path, int(old.Uid), int(old.Gid)); !errors.Is(err, fs.ErrPermission) {
		return errors.Join(statErr, err)
	}
	return nil
}

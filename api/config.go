package api

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ConfigVersion is the newest format of the client file.
const ConfigVersion = 1

// Config says how to reach a cluster. Servers write it to client.yaml.
type Config struct {
	Version   int      `yaml:"version"`
	Addresses []string `yaml:"addresses"` // host:port of each server
	CA        string   `yaml:"ca"`        // the cluster's certificate authority, in PEM
	Token     string   `yaml:"token"`
}

// LoadConfig reads a client file.
func LoadConfig(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return Config{}, fmt.Errorf("reading the client file: %w", err)
	}
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")) // as pasted from a web page
	var c Config
	if err := yaml.Unmarshal(data, &c); err != nil {
		return Config{}, fmt.Errorf("reading the client file %s: %w", path, err)
	}
	if _, err := c.TLS(); err != nil {
		return Config{}, fmt.Errorf("reading the client file %s: %w", path, err)
	}
	return c, nil
}

// TLS checks c and returns settings that trust the cluster's authority alone.
func (c Config) TLS() (*tls.Config, error) {
	roots := x509.NewCertPool()
	switch {
	case c.Version > ConfigVersion:
		return nil, fmt.Errorf("its format is version %d and this program reads up to %d: upgrade it", c.Version, ConfigVersion)
	case len(c.Addresses) == 0:
		return nil, errors.New("it has no addresses")
	case c.Token == "":
		return nil, errors.New("it has no token")
	case !roots.AppendCertsFromPEM([]byte(c.CA)):
		return nil, errors.New("its ca is not a PEM certificate")
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, nil
}

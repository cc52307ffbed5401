package api

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const clientFile = `version: 1
addresses:
- 127.0.0.1:7420
ca: |
  -----BEGIN CERTIFICATE-----
  MIIBbjCCAROgAwIBAgIUW029L2NUzixxgPgTlj2YpocjPOwwCgYIKoZIzj0EAwIw
  EzERMA8GA1UEAxMIUGFjZXIgQ0EwHhcNMjYxMjI0MTIyMzQyWhcNNDYxMjI1MTIy
  MzQyWjATMREwDwYDVQQDEwhQYWNlciBDQTBZMBMGByqGSM49AgEGCCqGSM49AwEH
  A0IABAHe2iYvU2N0H2BGBXZdRnwO0JpB/ynodmKg2UYZyEOFfEw7dmqoJ7sx7jFW
  JOhfetiZrhz8aKsWfH7AXRO4j4mjRTBDMA4GA1UdDwEB/wQEAwICBDASBgNVHRMB
  Af8ECDAGAQH/AgEAMB0GA1UdDgQWBBQdVwRiN7tapsX1H0LMZ3H/2hursDAKBggq
  hkjOPQQDAgNJADBGAiEAxAXvCYw+DI8TOq4r+y5dTUj88ZYmFyNnUWV5Uzlwp+kC
  IQDcys2r8IRT7l69jXzpYohYgJ8xVEzuwDPXzPtYeR0XzQ==
  -----END CERTIFICATE-----
token: pacer_SECRET
`

func loadText(t *testing.T, text string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "client.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadConfig(path)
}

func TestAClientFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	windows := strings.ReplaceAll(clientFile, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"as written":        clientFile,
		"Windows line ends": windows,
		"a byte-order mark": "\ufeff" + clientFile,
		"UTF-16":            wide,
		"no-break spaces":   strings.ReplaceAll(clientFile, " ", "\u00a0"),
		"comments":          "---\n# für Zoë\n" + strings.TrimSpace(clientFile) + " # mine",
	} {
		c, err := loadText(t, text)
		if err != nil || c.Version != 1 || !slices.Equal(c.Addresses, []string{"127.0.0.1:7420"}) || c.Token != "pacer_SECRET" {
			t.Errorf("%s: got %+v, %v", name, c, err)
		}
	}
}

func TestABadClientFileIsExplainedWithoutShowingItsToken(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(clientFile, from, to, 1) }
	for why, text := range map[string]string{
		"no addresses":            "",
		"no token":                edit("token: pacer_SECRET", "token:"),
		"not a PEM certificate":   edit("MIIB", ""),
		"version 2":               edit("version: 1", "version: 2"),
		"line 1: found character": "```yaml\n" + clientFile + "```\n",
		"line 16":                 edit("token: ", `token: "`),
	} {
		_, err := loadText(t, text)
		if err == nil || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), "client.yaml") || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want it to say %q", err, why)
		}
	}
}

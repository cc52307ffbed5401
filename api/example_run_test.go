package api_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pacer-vm/pacer/internal/clustertest"
)

// An example cannot start a cluster without burying its point, so this runs it.
func TestTheExampleRunsAgainstARealServer(t *testing.T) {
	c := clustertest.Start(t)
	host := c.AddHost()
	t.Setenv("PACER_CONFIG", c.ClientFile)
	printed, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	clustertest.Check(t, err)
	defer printed.Close()

	stdout, done := os.Stdout, make(chan struct{})
	os.Stdout = printed
	defer func() { os.Stdout = stdout }()
	go func() {
		defer close(done)
		Example()
	}()
	host.Exit(host.Begin(), 0, c.File("sorted", "apple\npear\n"))
	<-done

	if got, err := os.ReadFile(printed.Name()); err != nil || string(got) != "on time: true\napple\npear\n" {
		t.Errorf("it printed %q: %v", got, err)
	}
}

package chaos

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// server is a pacer server in its network namespace. Unlike a rig.Daemon it starts
// without waiting, since it may not be ready until others are back.
type server struct {
	t         *testing.T
	dir       string
	address   string
	args, env []string
	client    *api.Client // calls no other, so that each call is one try

	process *exec.Cmd // nil while it is meant to be down
	exited  chan struct{}
}

func startServers(t *testing.T, n network, blobs string, env []string) (servers []*server) {
	for node := range n.size {
		s := &server{t: t, dir: t.TempDir(), address: fmt.Sprint(ip(node), ":", port)}
		s.env = slices.Concat(env, []string{"PATH=" + os.Getenv("PATH"), "GORACE=halt_on_error=1 atexit_sleep_ms=0"})
		s.args = []string{"netns", "exec", namespace(node), rig.Binary(t, "pacer"), "server",
			"--data-dir", s.file(""), "--listen", s.address, "--blobs", blobs, "--lost-after", lostAfter.String()}
		if node > 0 {
			s.args = append(s.args, "--join", servers[0].file("join-token"))
		}
		t.Cleanup(func() {
			s.stop(syscall.SIGKILL)
			if t.Failed() {
				log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // it may never have started
				t.Logf("server %d ended by saying:\n%s", node, lastWords(log))
			}
		})
		s.start()
		rig.Until(t, "a new server is ready", s.ready)
		config, err := api.LoadConfig(s.file("client.yaml"))
		check(t, err)
		config.Addresses = []string{s.address}
		s.client, err = api.NewClient(config)
		check(t, err)
		t.Cleanup(s.client.Close)
		servers = append(servers, s)
	}
	rig.Until(t, "the client file names every server", func() bool {
		config, err := api.LoadConfig(servers[0].file("client.yaml"))
		return err == nil && len(config.Addresses) == n.size
	})
	return servers
}

// lastWords is the end of a log, from before its first stack if it has one.
func lastWords(log []byte) []byte {
	before, _, _ := bytes.Cut(log, []byte("\ngoroutine "))
	return log[max(0, len(before)-4000):]
}

func (s *server) file(name string) string { return filepath.Join(s.dir, "data", name) }

// start does nothing to one that is up, as two faults may pick the same server.
func (s *server) start() {
	if s.process != nil {
		return
	}
	stdout, err := os.Create(filepath.Join(s.dir, "ready"))
	check(s.t, err)
	defer stdout.Close()
	stderr, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(s.t, err)
	defer stderr.Close()
	process, exited := exec.Command("ip", append(slices.Clone(s.args), "--json")...), make(chan struct{})
	process.Env, process.Stdout, process.Stderr = s.env, stdout, stderr
	check(s.t, process.Start())
	go func() {
		defer close(exited)
		_ = process.Wait() // ProcessState has it
	}()
	s.process, s.exited = process, exited
}

// ready reports whether it has said so. It must not have ended of itself.
func (s *server) ready() bool {
	select {
	case <-s.exited:
		s.t.Fatalf("the server at %s ended of itself: %s", s.address, s.process.ProcessState)
	default:
	}
	said, err := os.Stat(filepath.Join(s.dir, "ready"))
	return err == nil && said.Size() > 0
}

func (s *server) signal(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal) // ready and stop tell of one that has ended
	}
}

// stop ends it: cleanly, unless it is killed.
func (s *server) stop(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	s.signal(signal)
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.signal(syscall.SIGQUIT) // so that its log ends with where it hangs
		<-s.exited
	}
	if state := s.process.ProcessState; !state.Success() && state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		s.t.Errorf("the server at %s ended with %s", s.address, state)
	}
	s.process = nil
}

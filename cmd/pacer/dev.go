package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/controller/agent"
)

func (s *session) devCommand() *cli.Command {
	return &cli.Command{
		Name: "dev", Usage: "run a server and a host agent on this machine",
		Description: "Needs root. Writes DIR/client.yaml once it can run jobs. Ctrl-C stops it and its guests.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "data-dir", Usage: "keep everything in `DIR`", Value: defaultDataDir},
			&cli.StringFlag{Name: "listen", Usage: "serve on `ADDR`", DefaultText: "the last one, or a free port on loopback"},
			&cli.StringFlag{Name: "cpuset", Usage: "run guests on this `LIST` of CPUs, such as 0-3", DefaultText: "all"},
			&cli.StringFlag{Name: "memory", Usage: "offer this `SIZE` of memory", DefaultText: "90% of the host's"},
			&cli.StringFlag{Name: "max-run-time", Usage: "stop a best-effort or late job that has run for `DURATION`", DefaultText: "never"},
			&cli.StringFlag{Name: "image-cache", Usage: "keep up to this `SIZE` of images on the host", DefaultText: "20G"},
			&cli.StringSliceFlag{Name: "allow-network", Usage: "let guests join the host's libvirt network `NAME`"},
			&cli.StringFlag{Name: "retention", Usage: "keep a job, its logs and its files for `DURATION` after its end", DefaultText: "7d"},
		},
		Action: s.dev,
	}
}

func (s *session) dev(c *cli.Context) error {
	dir, err := filepath.Abs(c.String("data-dir"))
	log := slog.New(slog.NewTextHandler(s.stderr, nil))
	config := agent.Config{Dir: filepath.Join(dir, "agent"), Log: log, CPUSet: c.String("cpuset"), Networks: c.StringSlice("allow-network"), StopGuests: true}
	settings := cluster.Config{Dir: dir, Listen: c.String("listen"), Log: log}
	if err := errors.Join(err,
		parsed(c, "memory", &config.Memory, api.ParseBytes),
		parsed(c, "max-run-time", &config.MaxRunTime, api.ParseDuration),
		parsed(c, "image-cache", &config.ImageCache, api.ParseBytes),
		parsed(c, "retention", &settings.Retention, parseRetention),
		checkListen(c.String("listen")),
	); err != nil {
		return err
	}
	if err := firstMissing(hostChecks()); err != nil {
		return err
	}

	server, err := cluster.Start(c.Context, settings)
	if err != nil {
		return err
	}
	return errors.Join(s.runAgent(c.Context, server, config), server.Close())
}

// parseRetention leaves time for an upload to become a job's input.
func parseRetention(text string) (time.Duration, error) {
	d, err := api.ParseDuration(text)
	if err == nil && d < time.Minute {
		err = errors.New("it must be at least 1m")
	}
	return d, err
}

func checkListen(address string) error {
	if _, _, err := net.SplitHostPort(address); address != "" && err != nil {
		return fmt.Errorf("--listen: %q is not a host and a port, such as 127.0.0.1:7420", address)
	}
	return nil
}

// runAgent returns when ctx ends or the server fails.
func (s *session) runAgent(ctx context.Context, server *cluster.Server, config agent.Config) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-server.Done():
		case <-ctx.Done():
		}
	}()
	if config.Cluster, err = server.EnrolHost(ctx, filepath.Join(config.Dir, "client.yaml")); err != nil {
		return err
	}
	config.Ready = func(machine api.Machine) error {
		if _, err := server.WriteClientFile(ctx); err != nil {
			return err
		}
		if err := giveToSudoer(server.ClientFile()); err != nil {
			return err
		}
		return s.announce(server, machine)
	}
	if err := agent.Run(ctx, config); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// giveToSudoer lets whoever typed "sudo pacer dev" use it without sudo.
func giveToSudoer(path string) error {
	if uid, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil {
		return os.Chown(path, uid, -1)
	}
	return nil
}

func (s *session) announce(server *cluster.Server, machine api.Machine) error {
	type ready struct {
		Address    string      `json:"address"`
		ClientFile string      `json:"client_file"`
		Host       api.Machine `json:"host"`
	}
	return answer(s.console, ready{server.Address(), server.ClientFile(), machine}, func() {
		s.line("Pacer is ready on https://%s, offering %s and %s (%s).", server.Address(), machine.Capacity, machine.Memory, machine.Accelerator)
		if server.ClientFile() != clientFile() {
			s.line("  export PACER_CONFIG=%s", commandLine([]string{server.ClientFile()}))
		}
		s.line("  pacer run --deadline 30s --work 5s -- echo hello")
	})
}

package commands

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) leaseCommand() *cli.Command {
	return &cli.Command{Name: "lease", Usage: "book a VM with guaranteed CPU and memory, from a start to an end", Subcommands: []*cli.Command{
		{
			Name: "create", Usage: "ask for a lease", Action: connected(s.createLease),
			Description: "Exits 75 if it is refused. One that starts now is followed until it is up.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "start", Usage: "start at `TIME`: 90s from now, 06:00 or RFC 3339", DefaultText: "now"},
				&cli.StringFlag{Name: "end", Usage: "end at `TIME`: 2h after the start, the next 18:00 after it, or RFC 3339"},
				&cli.Float64Flag{Name: "cpus", Usage: "guarantee `N` CPUs, which may be a fraction", Value: api.DefaultCPUs},
				&cli.StringFlag{Name: "memory", Usage: "give the guest this `SIZE` of memory", DefaultText: api.DefaultMemory.String()},
				&cli.StringFlag{Name: "image", Usage: "run the image `NAME`", DefaultText: "busybox"},
				&cli.StringFlag{Name: "scratch", Usage: "give the guest this `SIZE` of disk to write on", DefaultText: api.DefaultScratch.String()},
				&cli.StringFlag{Name: "network", Usage: "join the network `NAME`", DefaultText: "none"},
				&cli.StringSliceFlag{Name: "ssh-key", Usage: "let the public `KEY`, or those in the file of that name, log in to a VM image"},
				&cli.StringFlag{Name: "name", Usage: "show the lease as `NAME`"},
				switchFlag("detach", "return as soon as it is accepted"),
			},
		},
		{Name: "list", Usage: "list leases, with their addresses", Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Lease, error) { return client.Leases(c.Context) }, s.listLeases)},
		{
			Name: "console", Usage: "attach to a lease's serial console", ArgsUsage: "ID", Action: withLease(s.attach),
			Description: "Ctrl-] detaches, and leaves the lease running.",
		},
		{
			Name: "end", Usage: "shut a lease down now", ArgsUsage: "ID", Action: withLease(s.endLease),
			Flags: []cli.Flag{switchFlag("detach", "do not wait for it to shut down")},
		},
	}}
}

func withLease(action func(*cli.Context, *api.Client, api.Lease) error) cli.ActionFunc {
	return withItem((*api.Client).Lease, action)
}

func (s *session) readLease(c *cli.Context) (api.LeaseSpec, error) {
	spec := api.LeaseSpec{Name: c.String("name"), Image: c.String("image"), Network: c.String("network")}.WithDefaults()
	spec.Rate = api.Rate(c.Float64("cpus"))
	if err := errors.Join(
		parsed(c, "start", &spec.Start, func(text string) (time.Time, error) {
			if strings.EqualFold(text, "now") {
				return time.Time{}, nil
			}
			return s.parseDeadline(text)
		}),
		parsed(c, "end", &spec.End, func(text string) (time.Time, error) {
			return api.ParseDeadline(text, cmp.Or(spec.Start, s.began).Local())
		}),
		parsed(c, "memory", &spec.Memory, api.ParseBytes),
		parsed(c, "scratch", &spec.Scratch, api.ParseBytes),
	); err != nil {
		return spec, err
	}
	for _, key := range c.StringSlice("ssh-key") {
		if text, err := os.ReadFile(key); err == nil {
			key = string(text)
		} else if !strings.Contains(key, " ") {
			return spec, fmt.Errorf("--ssh-key: %w", err)
		}
		for line := range strings.Lines(key) {
			if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
				spec.SSHKeys = append(spec.SSHKeys, line)
			}
		}
	}
	return spec, spec.Validate()
}

func (s *session) createLease(c *cli.Context, client *api.Client) error {
	spec, err := s.readLease(c)
	if err != nil {
		return err
	}
	ctx, key := c.Context, rand.Text()
	reply, err := api.Retry(ctx, briefly, func() (api.LeaseAnswer, error) { return client.CreateLease(context.WithoutCancel(ctx), key, spec) })
	if err != nil {
		return err
	}
	if !reply.Accepted {
		return s.refused(reply.Decision, s.say)
	}
	lease := *reply.Lease
	s.say("accepted lease %s: %s\nfrom %s until %s", lease.ID, reply.Reason, fullTime(lease.Start), fullTime(lease.End))
	if !c.Bool("detach") && !spec.Start.After(time.Now()) {
		if lease, err = s.awaitLease(ctx, client, lease, isUp); err != nil {
			return err
		}
		s.say("%s", leaseSummary(lease))
	}
	if err := answer(s.console, lease, func() { s.line("%s", lease.ID) }); err != nil || !lease.State.Final() || lease.State == api.Succeeded {
		return err
	}
	return exitCode(exitError)
}

func isUp(lease api.Lease) bool {
	return lease.State == api.Running && (lease.Network == "" || lease.Address != "")
}

// awaitLease follows a lease until it is as wanted, or has ended.
func (s *session) awaitLease(ctx context.Context, client *api.Client, lease api.Lease, wanted func(api.Lease) bool) (api.Lease, error) {
	defer s.clearStatus()
	for id := lease.ID; !lease.State.Final() && !wanted(lease); {
		s.setStatus(leaseStanding(lease))
		var err error
		if lease, err = api.Retry(ctx, longer, func() (api.Lease, error) {
			time.Sleep(refresh)
			return client.Lease(ctx, id)
		}); err != nil {
			return lease, err
		}
	}
	return lease, nil
}

func leaseStanding(lease api.Lease) string {
	switch {
	case lease.State == api.Succeeded:
		return "ended"
	case lease.State == api.Queued:
		return "booked"
	case !lease.State.Final() && time.Now().After(lease.End):
		return "shutting down"
	}
	return string(lease.State)
}

func leaseSummary(lease api.Lease) string {
	text := fmt.Sprintf("lease %s: %s", lease.ID, leaseStanding(lease))
	if lease.Address != "" {
		text += " at " + lease.Address
	}
	if lease.Reason != "" {
		text += "; " + lease.Reason
	}
	return text
}

func (s *session) listLeases(leases []api.Lease) {
	rows, now := [][]string{{"ID", "STATE", "START", "END", "CPUS", "MEMORY", "ADDRESS", "IMAGE", "NAME"}}, time.Now()
	for _, l := range leases {
		rows = append(rows, []string{
			string(l.ID), leaseStanding(l), shortTime(&l.Start, now), shortTime(&l.End, now), fmt.Sprint(float64(l.Rate)),
			l.Memory.String(), cmp.Or(l.Address, "-"), cmp.Or(l.Image, "-"), l.Name,
		})
	}
	s.table(rows)
}

func (s *session) endLease(c *cli.Context, client *api.Client, lease api.Lease) error {
	id := lease.ID
	lease, err := api.Retry(c.Context, briefly, func() (api.Lease, error) { return client.EndLease(c.Context, id) })
	if err == nil {
		lease, err = s.awaitLease(c.Context, client, lease, func(api.Lease) bool { return c.Bool("detach") })
	}
	if err != nil {
		return err
	}
	return answer(s.console, lease, func() { s.line("%s", leaseSummary(lease)) })
}

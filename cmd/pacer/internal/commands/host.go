package commands

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) hostCommand() *cli.Command {
	onHost := func(call func(*api.Client, context.Context, api.HostID) (api.Host, error), plain func(api.Host)) cli.ActionFunc {
		return ask(s, func(c *cli.Context, client *api.Client) (api.Host, error) {
			return call(client, c.Context, api.HostID(c.Args().First()))
		}, plain)
	}
	return &cli.Command{Name: "host", Usage: "look at hosts, and take them in and out of service", Subcommands: []*cli.Command{
		{
			Name: "list", Usage: "list hosts, and what is reserved on them now",
			Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Host, error) { return client.Hosts(c.Context) }, s.listHosts),
		},
		{Name: "show", Usage: "show a host, by its ID or name", ArgsUsage: "HOST", Action: onHost((*api.Client).Host, s.showHost)},
		{
			Name: "drain", Usage: "give a host no new work, and move what has not started", ArgsUsage: "HOST",
			Action: onHost((*api.Client).DrainHost, s.sayHost),
		},
		{Name: "resume", Usage: "give a drained host work again", ArgsUsage: "HOST", Action: onHost((*api.Client).ResumeHost, s.sayHost)},
		{
			Name: "remove", Usage: "take a host out of the cluster for good", ArgsUsage: "HOST",
			Flags: []cli.Flag{switchFlag("force", "even if it has jobs, which are then treated as lost")},
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Host, error) {
				return client.RemoveHost(c.Context, api.HostID(c.Args().First()), c.Bool("force"))
			}, s.sayHost),
		},
	}}
}

func (s *session) listHosts(hosts []api.Host) {
	rows := [][]string{{"ID", "NAME", "STATE", "MODE", "JOBS", "CPU RESERVED", "DELIVERED", "MEMORY RESERVED", "BOOT", "UP A DAY", "NETWORKS"}}
	for _, h := range hosts {
		rows = append(rows, []string{
			string(h.ID), h.Name, string(h.State), string(h.Accelerator), strconv.Itoa(h.Jobs),
			fmt.Sprintf("%.2f of %.2f", float64(h.Reserved), float64(h.Capacity)), h.Delivered.String(),
			fmt.Sprintf("%s of %s", h.ReservedMemory, h.Memory), h.Costs.Boot.String(), reliabilityOf(h),
			cmp.Or(strings.Join(h.Networks, ","), "-"),
		})
	}
	s.table(rows)
	for _, h := range hosts {
		if h.State == api.HostFaulty {
			s.sayHost(h)
		}
	}
}

// reliabilityOf is a host's chance of staying up for the next day.
func reliabilityOf(h api.Host) string {
	r := h.Reliability
	if r.Day == 1 {
		return "-"
	}
	text := fmt.Sprintf("%s (%s)", api.FormatChance(r.Day), english.Plural(r.Failures, "failure", ""))
	if r.Offender {
		text += " repeat offender"
	}
	return text
}

// hostStanding is a host's state, with why it is faulty or when it will be empty.
func hostStanding(h api.Host) string {
	text := string(h.State)
	if h.State == api.HostFaulty {
		return text + ": " + h.Reason
	}
	if h.State != api.HostDraining {
		return text
	}
	if h.EmptyAt.IsZero() && h.Unreserved == 0 {
		return text + "; it will be empty as soon as its jobs have moved"
	}
	if !h.EmptyAt.IsZero() {
		text += "; it will be empty by " + fullTime(h.EmptyAt)
	}
	if h.Unreserved > 0 {
		text += fmt.Sprintf("; there is no telling when its %d best-effort or late jobs will end", h.Unreserved)
	}
	return text
}

func (s *session) sayHost(h api.Host) {
	s.line("host %s (%s) is %s", h.ID, h.Name, hostStanding(h))
}

func (s *session) showHost(h api.Host) {
	rows := [][]string{
		{"id", string(h.ID)}, {"name", h.Name}, {"state", hostStanding(h)},
		{"cpus", fmt.Sprintf("%d (%s); %s reserved of %s for sale; %s delivered", h.CPUs, h.Accelerator, h.Reserved, h.Capacity, h.Delivered)},
		{"memory", fmt.Sprintf("%s reserved of %s", h.ReservedMemory, h.Memory)},
		{"a start takes", fmt.Sprintf("%s of CPU, and files move at %s a second", h.Costs.Boot, h.Costs.Staging)},
		{"up a day", reliabilityOf(h)},
		{"image cache", h.ImageCache.String()}, {"networks", cmp.Or(strings.Join(h.Networks, ", "), "none")},
	}
	if !h.HeardAt.IsZero() {
		rows = append(rows, []string{"last heard", fullTime(h.HeardAt)})
	}
	for _, id := range h.Assigned {
		rows = append(rows, []string{"job", string(id)})
	}
	s.table(rows)
}

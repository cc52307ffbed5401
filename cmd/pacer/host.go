package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) hostCommand() *cli.Command {
	return &cli.Command{Name: "host", Usage: "look at hosts", Subcommands: []*cli.Command{
		{Name: "list", Usage: "list hosts, and what is reserved on them now", Action: connected(s.listHosts)},
	}}
}

func (s *session) listHosts(c *cli.Context, client *api.Client) error {
	hosts, err := client.Hosts(c.Context)
	if err != nil {
		return err
	}
	return answer(s.console, hosts, func() {
		rows := [][]string{{"ID", "NAME", "STATE", "MODE", "JOBS", "CPU RESERVED", "DELIVERED", "MEMORY RESERVED", "BOOT", "NETWORKS"}}
		for _, h := range hosts {
			rows = append(rows, []string{
				string(h.ID), h.Name, string(h.State), string(h.Accelerator), strconv.Itoa(h.Jobs),
				fmt.Sprintf("%.2f of %.2f", float64(h.Reserved), float64(h.Capacity)), h.Delivered.String(),
				fmt.Sprintf("%s of %s", h.ReservedMemory, h.Memory), h.Costs.Boot.String(), cmp.Or(strings.Join(h.Networks, ","), "-"),
			})
		}
		s.table(rows)
	})
}

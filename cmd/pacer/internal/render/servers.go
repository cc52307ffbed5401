package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Servers prints a table of them, and any danger to the cluster.
func (c *Console) Servers(cluster api.Cluster) {
	rows := [][]string{{"ID", "ADDRESS", "STATE", "APPLIED", "DIGEST"}}
	for _, server := range cluster.Servers {
		applied := "-"
		if server.Reachable {
			applied = fmt.Sprint(server.Applied)
		}
		rows = append(rows, []string{server.ID, server.Address, serverState(server), applied, cmp.Or(fmt.Sprintf("%.19s", server.Digest), "-")})
	}
	c.Table(rows)
	if spare := cluster.Spare(); spare >= 0 {
		c.Line("servers that may fail: %d", spare)
	} else {
		c.Line("too few servers are up to elect a leader: start %d more, or see pacer cluster recover --help", -spare)
	}
	if skew := clockSkew(cluster.Servers); skew > 2*time.Second {
		c.Line("their clocks differ by %s, and deadlines go by the leader's: run NTP on them", api.FormatDuration(skew))
	}
}

func serverState(server api.Server) string {
	switch {
	case !server.Reachable:
		return "unreachable"
	case server.Leader:
		return "leader"
	case !server.Voter:
		return "joining"
	}
	return "follower"
}

func clockSkew(servers []api.Server) time.Duration {
	var clocks []time.Time
	for _, server := range servers {
		if server.Reachable {
			clocks = append(clocks, server.Clock)
		}
	}
	if len(clocks) == 0 {
		return 0
	}
	return slices.MaxFunc(clocks, time.Time.Compare).Sub(slices.MinFunc(clocks, time.Time.Compare))
}

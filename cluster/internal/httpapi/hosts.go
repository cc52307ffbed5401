package httpapi

import (
	"context"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// HostPath is the part of a path that names a host.
type HostPath struct {
	Host api.HostID `path:"host" doc:"Its ID or its name."`
}

func showHost(p present.Presenter, id api.HostID) api.Host { return p.Host(p.View.Hosts.Get(id)) }

func (s Server) hostRoutes(readers, operators router) {
	route(readers, "GET /v1/hosts", "list-hosts", "List hosts.",
		func(ctx context.Context, _ *struct{}) ([]api.Host, error) { return s.Leader.Present(ctx).Hosts(), nil })
	route(readers, "GET /v1/hosts/{host}", "get-host", "Show a host.",
		func(ctx context.Context, in *HostPath) (api.Host, error) {
			return s.Leader.Present(ctx).HostNamed(in.Host)
		})
	route(operators, "POST /v1/hosts/{host}/drain", "drain-host", "Give a host no new work, and move away what it has.",
		func(ctx context.Context, in *HostPath) (api.Host, error) {
			return decide(ctx, s, scheduler.Drain{Name: in.Host}, showHost)
		})
	type maintain struct {
		HostPath
		Body api.Maintenance
	}
	route(operators, "POST /v1/hosts/{host}/maintenance", "book-maintenance", "Have a host drained during a window, and make no promise across that.",
		func(ctx context.Context, in *maintain) (api.Host, error) {
			return decide(ctx, s, scheduler.BookMaintenance{Name: in.Host, Window: in.Body}, showHost)
		})
	route(operators, "POST /v1/hosts/{host}/resume", "resume-host", "Give a drained host work again, and call off its maintenance.",
		func(ctx context.Context, in *HostPath) (api.Host, error) {
			return decide(ctx, s, scheduler.Drain{Name: in.Host, Resume: true}, showHost)
		})

	type remove struct {
		HostPath
		Force bool `query:"force" doc:"Even if it has jobs, which are then treated as lost."`
	}
	route(operators, "DELETE /v1/hosts/{host}", "remove-host", "Take a host out of the cluster for good.",
		func(ctx context.Context, in *remove) (api.Host, error) {
			return decide(ctx, s, scheduler.RemoveHost{Name: in.Host, Force: in.Force}, showHost)
		})
}

package httpapi

import (
	"context"

	"github.com/pacer-vm/pacer/api"
)

// HostPath is the part of a path that names a host.
type HostPath struct {
	Host api.HostID `path:"host" doc:"Its ID or its name."`
}

func (s Server) hostRoutes(readers, operators router) {
	route(readers, "GET /v1/hosts", "list-hosts", "List hosts.",
		func(context.Context, *struct{}) ([]api.Host, error) { return s.Leader.Hosts(), nil })

	route(readers, "GET /v1/hosts/{host}", "get-host", "Show a host.",
		func(ctx context.Context, in *HostPath) (api.Host, error) { return s.Leader.Host(ctx, in.Host) })

	route(operators, "POST /v1/hosts/{host}/drain", "drain-host", "Give a host no new work, and move what has not started.",
		func(ctx context.Context, in *HostPath) (api.Host, error) { return s.Leader.Drain(ctx, in.Host, true) })

	route(operators, "POST /v1/hosts/{host}/resume", "resume-host", "Give a drained host work again.",
		func(ctx context.Context, in *HostPath) (api.Host, error) { return s.Leader.Drain(ctx, in.Host, false) })

	type remove struct {
		HostPath
		Force bool `query:"force" doc:"Even if it has jobs, which are then treated as lost."`
	}
	route(operators, "DELETE /v1/hosts/{host}", "remove-host", "Take a host out of the cluster for good.",
		func(ctx context.Context, in *remove) (api.Host, error) {
			return s.Leader.RemoveHost(ctx, in.Host, in.Force)
		})
}

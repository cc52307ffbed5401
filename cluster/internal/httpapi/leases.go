package httpapi

import (
	"context"

	"github.com/pacer-vm/pacer/api"
)

func (s Server) leaseRoutes(readers, writers router) {
	type create struct {
		Once
		Body api.LeaseSpec
	}
	route(writers, "POST /v1/leases", "create-lease", "Ask for a lease. A refusal is an answer, with status 200.",
		func(ctx context.Context, in *create) (api.LeaseAnswer, error) {
			return s.Leader.CreateLease(ctx, in.Key, in.Body)
		})

	route(readers, "GET /v1/leases", "list-leases", "List leases, oldest first.",
		func(ctx context.Context, _ *struct{}) ([]api.Lease, error) { return s.Leader.Leases(ctx), nil })

	route(readers, "GET /v1/leases/{id}", "get-lease", "Show a lease.",
		func(_ context.Context, in *JobPath) (api.Lease, error) { return s.Leader.Lease(in.ID) })

	route(writers, "POST /v1/leases/{id}/end", "end-lease", "Have a lease's guest shut down now.",
		func(ctx context.Context, in *JobPath) (api.Lease, error) { return s.Leader.EndLease(ctx, in.ID) })

	type watch struct {
		JobPath
		Offset int64 `query:"offset" minimum:"0" doc:"The next of the answer before."`
	}
	route(readers, "GET /v1/leases/{id}/console", "watch-console", "Wait for a lease's console to show more.",
		func(ctx context.Context, in *watch) (api.Screen, error) {
			ctx, cancel := context.WithTimeout(ctx, api.MaxWait)
			defer cancel()
			return s.Leader.Screen(ctx, in.ID, in.Offset)
		})

	type press struct {
		JobPath
		Body api.Keys
	}
	route(writers, "POST /v1/leases/{id}/console", "type-on-console", "Type on a lease's console.",
		func(_ context.Context, in *press) (struct{}, error) {
			return struct{}{}, s.Leader.Type(in.ID, in.Body.Data)
		})
}

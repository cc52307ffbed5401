package httpapi

import (
	"context"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// Period is some days in UTC, both ends included.
type Period struct {
	From string `query:"from" format:"date" doc:"The first day, in UTC. The oldest that is kept by default."`
	To   string `query:"to" format:"date" doc:"The last. Today by default."`
}

func (s Server) historyRoutes(operators router) {
	route(operators, "POST /v1/history", "import-history", "Add jobs from another scheduler's log, to predict work from.",
		func(ctx context.Context, in *struct{ Body api.History }) (api.Imported, error) {
			return s.Leader.ImportHistory(ctx, in.Body)
		})

	type outages struct {
		Host string `query:"host" doc:"Its ID or its name. All by default."`
	}
	route(operators, "GET /v1/outages", "list-outages", "List outages, the earliest first.",
		func(_ context.Context, in *outages) ([]api.Outage, error) {
			return present.Outages(scheduler.FindOutages(s.Store.View(), in.Host)), nil
		})
	type removal struct {
		Host string    `query:"host" required:"true" minLength:"1" doc:"Its ID or its name."`
		Down time.Time `query:"down" doc:"When the one to remove began. By default all that were imported are."`
	}
	route(operators, "DELETE /v1/outages", "remove-outages", "Remove outages that were imported by mistake.",
		func(ctx context.Context, in *removal) ([]api.Outage, error) {
			removed, err := s.Leader.RemoveOutages(ctx, scheduler.RemoveOutages(*in))
			return present.Outages(removed), err
		})

	route(operators, "GET /v1/refusals", "list-refusals", "Add up what was refused on each day, by what it was short of.",
		func(ctx context.Context, in *Period) ([]api.Refusals, error) {
			return leader.Decide(ctx, s.Leader, scheduler.ListRefusals(*in))
		})
}

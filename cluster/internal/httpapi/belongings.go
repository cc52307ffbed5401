package httpapi

import (
	"context"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// NamePath is the part of a path that names something of the caller's.
type NamePath struct {
	Name string `path:"name"`
}

func (s Server) dataRoutes(readers, writers router) {
	route(writers, "POST /v1/blobs/missing", "missing-blobs", "Say which of some blobs are yet to be uploaded.",
		func(ctx context.Context, in *struct{ Body api.BlobList }) (api.BlobList, error) {
			missing, err := s.Leader.MissingBlobs(ctx, in.Body.Blobs)
			return api.BlobList{Blobs: missing}, err
		})

	route(writers, "POST /v1/data", "push-data", "Make a new version of a data set, from uploaded pieces.",
		func(ctx context.Context, in *struct{ Body api.DataPush }) (api.DataSet, error) {
			return s.Leader.PushData(ctx, in.Body)
		})

	route(readers, "GET /v1/data", "list-data", "List the current version of each data set.",
		func(ctx context.Context, _ *struct{}) ([]api.DataSet, error) {
			return s.Leader.Present(ctx).DataSets(), nil
		})

	route(writers, "DELETE /v1/data/{name}", "remove-data", "Remove a data set. Jobs that have it keep it.",
		func(ctx context.Context, in *NamePath) (api.DataSet, error) {
			return leader.Decide(ctx, s.Leader, scheduler.RemoveData{Name: in.Name})
		})
}

func (s Server) secretRoutes(readers, writers router) {
	route(writers, "POST /v1/secrets", "set-secret", "Set a secret. No route returns its value.",
		func(ctx context.Context, in *struct{ Body api.SecretValue }) (api.Secret, error) {
			secret, err := s.Leader.SetSecret(ctx, in.Body)
			return s.Leader.Present(ctx).Secret(secret), err
		})

	route(readers, "GET /v1/secrets", "list-secrets", "List the names of secrets.",
		func(ctx context.Context, _ *struct{}) ([]api.Secret, error) {
			return s.Leader.Present(ctx).Secrets(), nil
		})

	route(writers, "DELETE /v1/secrets/{name}", "remove-secret", "Remove a secret.",
		func(ctx context.Context, in *NamePath) (api.Secret, error) {
			return decide(ctx, s, scheduler.RemoveSecret{Name: in.Name}, present.Presenter.Secret)
		})
}

func (s Server) notificationRoutes(readers, writers router) {
	route(readers, "GET /v1/notifications", "list-notifications", "List the notifications that have yet to be taken.",
		func(ctx context.Context, _ *struct{}) ([]api.Delivery, error) { return s.Leader.Deliveries(ctx), nil })

	route(writers, "POST /v1/notifications/key", "signing-key", "Get the key that the caller's notifications to a URL are signed with.",
		func(ctx context.Context, in *struct{ Body api.SigningKey }) (api.SigningKey, error) {
			return s.Leader.SigningKey(ctx, in.Body.URL)
		})
}

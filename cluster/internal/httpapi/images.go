package httpapi

import (
	"context"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

func (s Server) imageRoutes(readers, writers router) {
	route(writers, "POST /v1/images", "import-image", "Name an uploaded root disk. It replaces any image of that name.",
		func(ctx context.Context, in *struct{ Body api.Import }) (api.Image, error) {
			image, err := s.Leader.ImportImage(ctx, in.Body)
			return s.Leader.Present(ctx).Image(image), err
		})

	route(readers, "GET /v1/images", "list-images", "List images.",
		func(ctx context.Context, _ *struct{}) ([]api.Image, error) {
			return s.Leader.Present(ctx).Images(), nil
		})

	route(writers, "DELETE /v1/images/{name}", "remove-image", "Remove an image. Jobs that have it keep it.",
		func(ctx context.Context, in *NamePath) (api.Image, error) {
			return decide(ctx, s, scheduler.RemoveImage{Name: in.Name}, present.Presenter.Image)
		})
}

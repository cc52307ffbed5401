package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// These headers name the server or the host whose certificate a request came with.
// The handler trusts them, so whoever calls it must set them.
const (
	ServerHeader = "Pacer-Server"
	HostHeader   = "Pacer-Host"
)

// router adds routes that only some roles may call.
type router struct {
	api   huma.API
	who   string
	guard func(huma.Context, func(huma.Context))
}

func (s Server) router(routes huma.API, roles ...api.Role) router {
	return router{routes, fmt.Sprint("For the roles ", roles, "."), func(ctx huma.Context, next func(huma.Context)) {
		caller, status, err := check(s.Store.View(), ctx, roles)
		if err == nil {
			next(huma.WithContext(ctx, access.As(ctx.Context(), caller)))
			return
		}
		if status == http.StatusUnauthorized {
			ctx.SetHeader("WWW-Authenticate", "Bearer")
		}
		_ = huma.WriteErr(routes, ctx, status, err.Error())
	}}
}

// check is the one place that says who may do what, and to which job.
func check(view *state.View, ctx huma.Context, roles []api.Role) (caller state.Token, status int, err error) {
	switch server, host := ctx.Header(ServerHeader), ctx.Header(HostHeader); {
	case server != "":
		caller = state.Token{Hash: server, Role: api.RoleOperator, Subject: api.DefaultTenant, Name: "a server"}
	case host != "":
		if record, found := view.Hosts.Find(api.HostID(host)); record.Removed {
			return caller, http.StatusGone, errors.New("this host has been removed from the cluster")
		} else if !found { // its guests must run on meanwhile
			return caller, http.StatusServiceUnavailable, errors.New("this cluster does not know the host; it may be waiting for a snapshot to be restored")
		}
		caller = state.Token{Hash: host, Role: access.HostRole, Subject: host}
	default:
		secret, _ := strings.CutPrefix(ctx.Header("Authorization"), "Bearer ")
		caller, err = access.FindToken(time.Now(), view, secret)
		if err != nil {
			return caller, http.StatusUnauthorized, err
		}
	}

	if !slices.Contains(roles, caller.Role) {
		return caller, http.StatusForbidden, fmt.Errorf("a token with the role %s may not do this", caller.Role)
	}
	if id := api.JobID(ctx.Param("id")); id != "" && caller.Role != access.HostRole {
		if tenant := view.TenantOf(id); tenant == "" || !caller.Sees(tenant) {
			kind := strings.TrimSuffix(strings.Split(ctx.Operation().Path, "/")[2], "s")
			return caller, http.StatusNotFound, reject.NotFound(kind, id)
		}
	}
	return caller, http.StatusOK, nil
}

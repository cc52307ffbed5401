// Package dashboard serves pages that show jobs, hosts and servers. It changes nothing.
//
// A page is whole as it is sent. Its one script only fetches it again.
package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

//go:embed pages static
var files embed.FS

// tokenCookie can be set only by this very origin, over TLS. The API does not read it.
const tokenCookie = "__Host-pacer-token"

// Dashboard is what the pages are made from. With no leader, only those that Leaderless names are asked for.
type Dashboard struct {
	Leader *leader.Leader
	Token  func(secret string) (state.Token, error)
	Status func(context.Context) api.Cluster
}

// Leaderless reports whether a path is of a page that needs no leader.
func Leaderless(path string) bool {
	return path == "/ui/cluster" || path == "/ui/sign-in" || strings.HasPrefix(path, "/ui/static/")
}

// Mount adds the pages.
func (d Dashboard) Mount(mux *http.ServeMux) {
	pages := http.NewServeMux()
	pages.Handle("GET /ui/static/", http.StripPrefix("/ui", http.FileServerFS(files)))
	pages.HandleFunc("POST /ui/sign-in", d.signIn)
	pages.HandleFunc("POST /ui/sign-out", func(w http.ResponseWriter, r *http.Request) { remember(w, r, "", "/") })
	pages.Handle("GET /{$}", d.page("jobs", d.jobs))
	pages.Handle("GET /ui/jobs/{id}", d.page("job", d.job))
	pages.Handle("GET /ui/hosts", d.page("hosts", d.hosts))
	pages.Handle("GET /ui/hosts/{host}", d.page("host", d.host))
	pages.Handle("GET /ui/cluster", d.page("cluster", d.cluster))

	guarded := http.NewCrossOriginProtection().Handler(pages)
	all := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		guarded.ServeHTTP(w, r)
	})
	mux.Handle("/{$}", all)
	mux.Handle("/ui/", all)
}

// view is a page's title and what its template shows, which differs from one to another.
type view struct {
	Title string
	Of    any
}

type frame struct {
	view
	Page, Who string
}

var templates = func() map[string]*template.Template {
	all := map[string]*template.Template{}
	for _, name := range strings.Fields("jobs job hosts host cluster sign-in fault") {
		all[name] = template.Must(template.New("frame.html").Funcs(functions).ParseFS(files, "pages/frame.html", "pages/"+name+".html"))
	}
	return all
}()

func render(w http.ResponseWriter, status int, f frame) {
	var page bytes.Buffer
	if err := templates[f.Page].Execute(&page, f); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // the browser may have gone
}

func (d Dashboard) reader(secret string) (state.Token, error) {
	token, err := d.Token(secret)
	if err == nil && token.Role != api.RoleOperator && token.Role != api.RoleTenant && token.Role != api.RoleReadOnly {
		err = errors.New("that token is for joining the cluster, and may not see jobs")
	}
	return token, err
}

type signInForm struct{ Next, Fault string }

func askToSignIn(w http.ResponseWriter, form signInForm) {
	render(w, http.StatusUnauthorized, frame{view{"Sign in", form}, "sign-in", ""})
}

func (d Dashboard) page(name string, show func(context.Context, *http.Request) (view, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		secret := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if cookie, err := r.Cookie(tokenCookie); err == nil {
			secret = cookie.Value
		}
		token, err := d.reader(secret)
		if form := (signInForm{Next: r.URL.RequestURI()}); err != nil {
			if secret != "" {
				form.Fault = err.Error()
			}
			askToSignIn(w, form)
			return
		}
		who := cmp.Or(token.Name, strings.TrimSpace(string(token.Role)+" "+token.Subject))
		switch v, err := show(access.As(r.Context(), token), r); {
		case errors.Is(err, reject.ErrNotFound):
			render(w, http.StatusNotFound, frame{view{"Not found", err.Error()}, "fault", who})
		case err != nil:
			render(w, http.StatusUnprocessableEntity, frame{view{"That cannot be shown", err.Error()}, "fault", who})
		default:
			render(w, http.StatusOK, frame{v, name, who})
		}
	}
}

func (d Dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	secret, next := strings.TrimSpace(r.PostFormValue("token")), r.PostFormValue("next")
	if !strings.HasPrefix(next, "/ui/") && !strings.HasPrefix(next, "/?") || strings.ContainsAny(next, `\`) || strings.Contains(next, "..") {
		next = "/" // or it could lead to another site
	}
	if _, err := d.reader(secret); err != nil {
		askToSignIn(w, signInForm{next, err.Error()})
		return
	}
	remember(w, r, secret, next)
}

func remember(w http.ResponseWriter, r *http.Request, secret, next string) {
	cookie := &http.Cookie{Name: tokenCookie, Value: secret, Path: "/", Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if secret == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

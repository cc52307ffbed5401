// Package dashboard serves pages that show jobs, schedules, hosts and servers. It changes nothing.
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
	for _, path := range []string{"/ui/sign-in", "/ui/sign-out", "/ui/{$}"} { // where a reload or a typed address may lead
		pages.Handle("GET "+path, http.RedirectHandler("/", http.StatusSeeOther))
	}
	for path, show := range map[string]func(context.Context, *http.Request) (view, error){
		"/{$}": d.jobs, "/ui/jobs/{id}": d.job, "/ui/hosts": d.hosts, "/ui/hosts/{host}": d.host, "/ui/cluster": d.cluster,
		"/ui/schedules": d.schedules, "/ui/schedules/{tenant}/{name}": d.schedule, "/ui/calendar": d.calendar,
	} {
		pages.Handle("GET "+path, d.page(show))
	}

	guarded := http.NewCrossOriginProtection().Handler(pages)
	all := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		guarded.ServeHTTP(w, r)
	})
	mux.Handle("/{$}", all)
	mux.Handle("/ui/", all)
}

// view is a page's template, its title, and what the template shows, which differs from one to another.
type view struct {
	Page, Title string
	Of          any
}

type frame struct {
	view
	Who, TokenID string // empty until someone has signed in
}

var templates = func() map[string]*template.Template {
	all := map[string]*template.Template{}
	for _, name := range strings.Fields("jobs job lease schedules schedule calendar hosts host cluster sign-in fault") {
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
	render(w, http.StatusUnauthorized, frame{view: view{"sign-in", "Sign in", form}})
}

func (d Dashboard) page(show func(context.Context, *http.Request) (view, error)) http.HandlerFunc {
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
		v, err := show(access.As(r.Context(), token), r)
		status := http.StatusOK
		switch {
		case errors.Is(err, reject.ErrNotFound):
			status, v = http.StatusNotFound, view{"fault", "Not found", err.Error()}
		case err != nil:
			status, v = http.StatusUnprocessableEntity, view{"fault", "That cannot be shown", err.Error()}
		}
		render(w, status, frame{v, cmp.Or(token.Name, strings.TrimSpace(string(token.Role)+" "+token.Subject)), token.ID()})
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

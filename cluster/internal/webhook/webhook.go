// Package webhook posts notifications as the Standard Webhooks specification says, and only where the operator allows.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Destinations are the URLs at and below which notifications may be posted.
type Destinations []*url.URL

// ParseDestinations reads an operator's list.
func ParseDestinations(texts []string) (all Destinations, _ error) {
	for _, text := range texts {
		u, err := api.ParseNotifyURL(text)
		if err != nil {
			return nil, fmt.Errorf("%.100q: %w", text, err)
		}
		all = append(all, u)
	}
	return all, nil
}

// Origin is a URL's scheme, host and port, written the same way however they were.
func Origin(u *url.URL) string {
	host := strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return u.Scheme + "://" + strings.ToLower(host)
}

// Check says why nothing may be posted to a URL, if that is so.
func (all Destinations) Check(text string) error {
	u, err := api.ParseNotifyURL(text)
	if err != nil {
		return err
	}
	allows := func(allowed *url.URL) bool {
		return Origin(allowed) == Origin(u) && strings.HasPrefix(u.EscapedPath()+"/", strings.TrimSuffix(allowed.EscapedPath(), "/")+"/")
	}
	if !slices.ContainsFunc(all, allows) {
		return fmt.Errorf("notifications may not go to that place at %s; the operator allows destinations with pacer server --allow-notify", Origin(u))
	}
	return nil
}

// FormatKey writes a signing key as receivers' libraries take it.
func FormatKey(key []byte) string { return "whsec_" + base64.StdEncoding.EncodeToString(key) }

// Message is one notification. Its ID is the same at each try.
type Message struct {
	ID, URL   string
	Key, Body []byte
}

func (m Message) signature(timestamp string) string {
	mac := hmac.New(sha256.New, m.Key)
	fmt.Fprintf(mac, "%s.%s.%s", m.ID, timestamp, m.Body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// ErrGone is a destination's answer that it wants no more.
var ErrGone = errors.New("it answered 410 Gone")

// client follows no redirect, which could lead anywhere.
var client = &http.Client{
	Timeout:       15 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Post tries once to deliver a message. Its errors have nothing of the answer but its status, and do not quote the URL.
func (all Destinations) Post(ctx context.Context, m Message) error {
	if err := all.Check(m.URL); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, bytes.NewReader(m.Body))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"Pacer"},
		"Webhook-Id": {m.ID}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {m.signature(timestamp)},
	}
	answer, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer answer.Body.Close()
	switch answer.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("it answered %d, and redirects are not followed", answer.StatusCode)
	}
	if answer.StatusCode == http.StatusGone {
		return ErrGone
	}
	return fmt.Errorf("it answered %d", answer.StatusCode)
}

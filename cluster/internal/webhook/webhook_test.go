package webhook

import "testing"

func TestOnlyWhatIsAtOrBelowADestinationIsAllowed(t *testing.T) {
	allowed, err := ParseDestinations([]string{"https://hooks.example.com/pacer/", "http://127.0.0.1:9000"})
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]bool{
		"https://hooks.example.com/pacer":              true,
		"HTTPS://Hooks.Example.com:443/pacer/a?b=c":    true,
		"http://127.0.0.1:9000/any":                    true,
		"http://hooks.example.com/pacer":               false,
		"https://hooks.example.com:8443/pacer":         false,
		"https://hooks.example.com.example.org/pacer":  false,
		"https://hooks.example.com@example.org/pacer":  false,
		"https://hooks.example.com/pacers":             false,
		"https://hooks.example.com/pacer/../admin":     false,
		"https://hooks.example.com/pacer/%2e%2e/admin": false,
		"https://hooks.example.com/pacer/..;/admin":    false,
		"http://127.0.0.1:90001":                       false,
		"file:///etc/passwd":                           false,
	} {
		if err := allowed.Check(url); (err == nil) != want {
			t.Errorf("%s: %v", url, err)
		}
	}
	if Destinations(nil).Check("https://hooks.example.com") == nil {
		t.Error("something is allowed by default")
	}
}

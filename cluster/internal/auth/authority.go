package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/internal/join"
)

// Authority is a cluster's own certificate authority. Every server has its key.
type Authority struct {
	pair tls.Certificate
	text string
}

// NewAuthority makes one that lasts twenty years.
func NewAuthority(now time.Time) (Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Authority{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Pacer CA"}, NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(20, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Authority{}, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Authority{}, err
	}
	return ParseAuthority(join.PEM("CERTIFICATE", cert) + join.PEM("PRIVATE KEY", secret))
}

// ParseAuthority reads what Secret returns.
func ParseAuthority(text string) (Authority, error) {
	pair, err := tls.X509KeyPair([]byte(text), []byte(text))
	return Authority{pair, text}, err
}

// Secret returns the certificate with its key.
func (a Authority) Secret() string { return a.text }

// PEM returns the certificate that clients trust.
func (a Authority) PEM() string { return join.PEM("CERTIFICATE", a.pair.Leaf.Raw) }

// Pin returns what a join token knows it by.
func (a Authority) Pin() []byte { return join.Pin(a.pair.Leaf) }

// Pool holds this authority alone.
func (a Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.pair.Leaf)
	return pool
}

// sign makes a certificate that is good from the authority's own start, so that
// a clock that is behind does no harm.
func (a Authority) sign(template x509.Certificate, key crypto.PublicKey) ([]byte, error) {
	template.NotBefore, template.KeyUsage = a.pair.Leaf.NotBefore, x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	return x509.CreateCertificate(rand.Reader, &template, a.pair.Leaf, key, a.pair.PrivateKey)
}

// ErrBadKey is the error for a public key that cannot be certified.
var ErrBadKey = errors.New("the public key is not an ECDSA key in PKIX form")

// CertifyHost returns a host's certificate, in PEM. It cannot be used to serve.
func (a Authority) CertifyHost(id string, publicKey []byte, until time.Time) (string, error) {
	key, err := x509.ParsePKIXPublicKey(publicKey)
	if _, ok := key.(*ecdsa.PublicKey); err != nil || !ok {
		return "", ErrBadKey
	}
	cert, err := a.sign(x509.Certificate{Subject: pkix.Name{CommonName: id}, NotAfter: until}, key)
	return join.PEM("CERTIFICATE", cert), err
}

// Peer returns the ID of the server or of the host that has shown a valid
// certificate on a connection. Both are empty if there was none.
func Peer(c tls.ConnectionState) (server, host string) {
	if len(c.VerifiedChains) == 0 {
		return "", ""
	}
	leaf := c.VerifiedChains[0][0]
	if slices.Contains(leaf.DNSNames, join.ServerName) {
		return leaf.Subject.CommonName, ""
	}
	return "", leaf.Subject.CommonName
}

// serverLife is how long a server's certificate lasts. It is renewed halfway.
const serverLife = 30 * 24 * time.Hour

// Credential is a server's certificate. Its key is never stored.
type Credential struct {
	Authority Authority
	ID        string
	Host      string // the name or IP address that it is dialled by

	mu      sync.Mutex
	current *tls.Certificate
}

// At returns a certificate that is good at a time, and for long after.
func (c *Credential) At(now time.Time) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && c.current.Leaf.NotAfter.Sub(now) > serverLife/2 {
		return c.current, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := x509.Certificate{
		Subject: pkix.Name{CommonName: c.ID}, NotAfter: now.Add(serverLife),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, DNSNames: []string{join.ServerName, "localhost"},
	}
	if ip := net.ParseIP(c.Host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = append(template.DNSNames, c.Host)
	}
	cert, err := c.Authority.sign(template, key.Public())
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(cert)
	if err != nil {
		return nil, err
	}
	c.current = &tls.Certificate{Certificate: [][]byte{cert, c.Authority.pair.Leaf.Raw}, PrivateKey: key, Leaf: leaf}
	return c.current, nil
}

// Serving returns the settings of a server's listener. A tenant shows no
// certificate, and a token instead.
func (c *Credential) Serving(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: protocols, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: c.Authority.Pool(),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.At(time.Now()) },
	}
}

// Dialling returns the settings with which a server calls another.
func (c *Credential) Dialling(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: protocols, RootCAs: c.Authority.Pool(), ServerName: join.ServerName,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.At(time.Now()) },
	}
}

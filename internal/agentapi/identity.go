package agentapi

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/join"
	"github.com/pacer-vm/pacer/internal/rest"
)

// Identity is a host's place in a cluster.
type Identity struct {
	Host      api.HostID `json:"host"`
	Addresses []string   `json:"servers"`
	Pin       []byte     `json:"ca"`
	KeyPair   string     `json:"key_pair"` // its certificate and private key, in PEM
}

// KeyRequest asks for a certificate. The private key never leaves the host.
type KeyRequest struct {
	PublicKey []byte `json:"public_key"` // PKIX
}

// Certificate answers it.
type Certificate struct {
	Host api.HostID `json:"host"`
	PEM  string     `json:"certificate"`
}

// Join makes a new host.
func Join(ctx context.Context, token join.Token) (Identity, error) {
	client := token.Client()
	defer client.Close()
	return join.Patiently(ctx, func() (Identity, error) {
		return certify(ctx, client, "/v1/join/hosts", Identity{Addresses: token.Addresses, Pin: token.Pin})
	})
}

// certify gives an identity a new key, and a certificate for it.
func certify(ctx context.Context, client *rest.Client, path string, id Identity) (Identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return id, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return id, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return id, err
	}
	cert, err := rest.Post[Certificate](ctx, client, path, nil, KeyRequest{public})
	id.Host, id.KeyPair = cert.Host, cert.PEM+join.PEM("PRIVATE KEY", private)
	return id, err
}

// CertificateLife is how long a host's certificate lasts. It is renewed after a
// tenth of that, so a host may be off for the rest.
const CertificateLife = 90 * 24 * time.Hour

// Renew returns id with a new certificate if one is due, and as it is if not.
func (c *Client) Renew(ctx context.Context, id Identity, now time.Time) (Identity, error) {
	if c.certificate.Load().Leaf.NotAfter.Sub(now) > CertificateLife/10*9 {
		return id, nil
	}
	renewed, err := certify(ctx, c.Client, "/v1/agent/certificate", id)
	if err != nil {
		return id, err
	}
	return renewed, c.use(renewed)
}

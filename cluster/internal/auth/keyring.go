package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
)

// Keyring derives the keys that protect what tenants keep secret. It comes from the authority's own key, which every
// server has, and which is in neither the log nor a snapshot.
type Keyring struct{ root []byte }

// Keyring returns the cluster's.
func (a Authority) Keyring() (Keyring, error) {
	root, err := x509.MarshalPKCS8PrivateKey(a.pair.PrivateKey)
	return Keyring{root}, err
}

// derive returns 32 bytes that say nothing of those for any other purpose.
func (k Keyring) derive(purpose ...string) []byte {
	key, _ := hkdf.Key(sha256.New, k.root, nil, fmt.Sprintf("%q", purpose), 32) // it fails only for a far longer key
	return key
}

// CheckpointKey encrypts the checkpoints of a job that has secrets.
func (k Keyring) CheckpointKey(tenant, job string) []byte { return k.derive("checkpoint", tenant, job) }

// SigningKey signs a tenant's notifications to a URL.
func (k Keyring) SigningKey(tenant, url string) []byte { return k.derive("notification", tenant, url) }

func (k Keyring) secretCipher(tenant, name string) cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("secret", tenant, name)) // the key has the right length
	sealer, _ := cipher.NewGCMWithRandomNonce(block)            // and the block is AES
	return sealer
}

// Seal encrypts the value of a tenant's secret.
func (k Keyring) Seal(tenant, name, value string) []byte {
	return k.secretCipher(tenant, name).Seal(nil, nil, []byte(value), nil)
}

// Open undoes Seal.
func (k Keyring) Open(tenant, name string, sealed []byte) (string, error) {
	value, err := k.secretCipher(tenant, name).Open(nil, nil, sealed, nil)
	if err != nil {
		return "", errors.New("it was set in a cluster with another authority; set it again")
	}
	return string(value), nil
}

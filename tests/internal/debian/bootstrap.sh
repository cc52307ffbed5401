# The start of every recipe. The arguments are the caller's packages.

PATH=$PATH:/usr/sbin:/sbin
umask 022
packages=$*
codename=$(. /etc/os-release && echo "$VERSION_CODENAME")

apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' 'Origin: Debian' |
	grep -E " $codename(-updates|-security)? " | sort -u >sources.list
if [ ! -s sources.list ]; then
	echo "apt has no package lists for Debian $codename; on a Debian host, run apt-get update" >&2
	exit 1
fi
apt-config dump | grep -iE '^Acquire::(https?::|Check-|Retries)' >apt.conf || true

# bootstrap TARGET [OPTION...] runs mmdebstrap, and keeps the host's name,
# resolver and proxy out of the result.
bootstrap() {
	target=$1
	shift
	TMPDIR=$PWD mmdebstrap --mode=root ${packages:+"--include=$packages"} \
		--aptopt="$PWD/apt.conf" \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		"$@" \
		--customize-hook='cd "$1/etc" && echo localhost >hostname && : >resolv.conf' \
		--customize-hook='cd "$1/etc" && rm -f apt/apt.conf.d/99mmdebstrap dpkg/dpkg.cfg.d/99mmdebstrap' \
		"$codename" "$target" - <sources.list
}

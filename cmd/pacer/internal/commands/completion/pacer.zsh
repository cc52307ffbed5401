#compdef pacer
# Completion of pacer for zsh.
_pacer() {
	local -a offers
	offers=(${(f)"$(${(Q)words[1]/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	if [[ $offers[1] == :files ]]; then
		compset -P 1 '--*='
		_files
	else
		offers=("${(@)offers/$'\t'/:}")
		_describe pacer offers
	fi
}

if [[ $funcstack[1] == _pacer ]]; then # loaded from $fpath, and not sourced
	_pacer "$@"
else
	compdef _pacer pacer
fi

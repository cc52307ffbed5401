# Completion of pacer for fish.
function __pacer_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    $program __complete $words "$current" 2>/dev/null
end

complete -c pacer -f -a '(__pacer_offers | string match -v :files)'
complete -c pacer -F -n '__pacer_offers | string match -q :files'

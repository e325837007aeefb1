# Writes the configuration of Janus into the folder $1, with only the two modules that the room needs.
set -eu
prefix=$(dirname "$(command -v janus)")/..
cd "$1"
mkdir plugins transports
ln -s "$(find "$prefix/lib" -name libjanus_videoroom.so | head -n 1)" plugins/
ln -s "$(find "$prefix/lib" -name libjanus_websockets.so | head -n 1)" transports/
echo "general: { plugins_folder = \"$1/plugins\"; transports_folder = \"$1/transports\"; };" > janus.jcfg
echo 'general: { ws = true; ws_port = 8188; };' > janus.transport.websockets.jcfg
echo 'room-1: { publishers = 50; };' > janus.plugin.videoroom.jcfg

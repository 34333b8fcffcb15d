<View>
  <!-- The roles: annotators put one on each arrow from a trigger to an argument. -->
  <Relations>
    <Relation value="Agent" kind="role"/>
    <Relation value="Target" kind="role"/>
    <Relation value="Price" kind="role"/>
    <Relation value="Place" kind="role"/>
    <Relation value="Time" kind="role"/>
  </Relations>
  <!-- The event types. Eventsift finds them by the name "trigger". "parent" and "roles" are optional. -->
  <Header value="Event triggers" size="5"/>
  <Labels name="trigger" toName="text">
    <Label value="Acquire" background="#b1252f" parent="Business" roles="Agent,Target,Price,Time"/>
    <Label value="Open" background="#1f8a4c" parent="Business" roles="Agent,Target,Place,Time"/>
    <Label value="Close" background="#7a25b1" parent="Business" roles="Agent,Target,Place,Time"/>
    <Label value="Hire" background="#b17a25" parent="Staffing" roles="Agent,Target,Place,Time"/>
    <Label value="Dismiss" background="#b12588" parent="Staffing" roles="Agent,Target,Place,Time"/>
    <Label value="Fine" background="#2560b1" roles="Agent,Target,Price,Time"/>
  </Labels>
  <Header value="Entities" size="5"/>
  <Labels name="entity" toName="text">
    <Label value="Organisation" background="#578cdb"/>
    <Label value="People" background="#db9a57"/>
    <Label value="Facility" background="#57c4b0"/>
    <Label value="Location" background="#b357db"/>
    <Label value="Money" background="#8cbf3f"/>
    <Label value="Date" background="#db577a"/>
  </Labels>
  <!-- The spacing keeps the tags of arrows off the label buttons and the line above. -->
  <Style>.event-text div, .event-text span { line-height: 3.6em; }</Style>
  <View className="event-text" style="padding-top: 3em">
    <Text name="text" value="$text"/>
  </View>
</View>
